"""The replay gate: does this code still fit the workflows that are running?"""
