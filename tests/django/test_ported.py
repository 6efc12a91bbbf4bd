from tests.django.running import run


def test_a_django_q2_project_moves_by_changing_imports_and_settings():
    run("tests/django/ported_project/port.py")
