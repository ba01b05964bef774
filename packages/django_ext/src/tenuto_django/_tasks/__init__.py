"""What runs a task of `django.tasks`. Discovered only if a backend is Tenuto's."""
