"""A Django site of one page, which spends its time in templates and their filters."""

import datetime

import django
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse
from django.template import Context, Engine
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, SECRET_KEY="for a test", ALLOWED_HOSTS=["*"])
django.setup()

PAGE = Engine().from_string(
    "{% for item in items %}<tr><td>{{ item.name|title }}<td>{{ item.price|floatformat:2 }}"
    "<td>{% if item.price > 50 %}{{ item.day|date:'Y-m-d' }}{% endif %}{% endfor %}"
)
ITEMS = [
    {"name": f"item <{n}>", "price": n / 7, "day": datetime.date(2020, 1, 1 + n % 28)}
    for n in range(1000)
]


def index(request: HttpRequest) -> HttpResponse:
    return HttpResponse(PAGE.render(Context({"items": ITEMS})))


urlpatterns = [path("", index)]
application = get_wsgi_application()
