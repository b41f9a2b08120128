"""A Django site with one page: the usual middleware, a query through the ORM, and a template."""

import importlib
from typing import Any


def load(name: str) -> Any:
    """Django has no type annotations, and only the benchmark installs it."""
    return importlib.import_module(f"django.{name}")


load("conf").settings.configure(
    ALLOWED_HOSTS=["*"],
    SECRET_KEY="benchmark",
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
    SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
    MIDDLEWARE=[
        "django.middleware.security.SecurityMiddleware",
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.middleware.clickjacking.XFrameOptionsMiddleware",
    ],
)
application = load("core.wsgi").get_wsgi_application()
load("core.management").call_command("migrate", verbosity=0)
customers = load("contrib.auth.models").User.objects
customers.bulk_create(
    customers.model(username=f"customer{n}", email=f"{n}@example.com") for n in range(200)
)
template = load("template").engines["django"].from_string(
    "{% for each in customers %}<a href='{% url 'page' %}?{{ each.pk }}'>{{ each.username|title }}"
    "</a> {{ each.email }} {{ each.date_joined|date:'Y-m-d' }}\n{% endfor %}"
)
response = load("http").HttpResponse


def page(request: Any) -> Any:
    found = customers.filter(username__contains="1").order_by("email")[:10]
    return response(template.render({"customers": found}, request))


urlpatterns = [load("urls").path("", page, name="page")]
