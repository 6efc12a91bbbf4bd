from django.db import models


class Book(models.Model):
    title = models.CharField(max_length=100)


class Event(models.Model):
    kind = models.CharField(max_length=20)
    text = models.TextField()
