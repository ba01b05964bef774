from django.db import models


class Size(models.TextChoices):
    LARGE = "L"


class Order(models.Model):
    reference = models.CharField(max_length=200)
