from tenuto._features.renames.replays import EarlierNames
from tenuto._worker.feature import Feature


class Renames(Feature):
    run_state = EarlierNames
