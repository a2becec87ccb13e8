"""The README's programs, as they stand."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import flakegen
import pytest

Run = Callable[..., str]

FIRST, DJANGO, SQLALCHEMY = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text(), re.DOTALL)

MANAGE = """
import django, django.conf, django.core.management as management, sys
database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}
apps = ["django.contrib.staticfiles", "shop"]
django.conf.settings.configure(INSTALLED_APPS=apps, DATABASES={"default": database}, STATIC_URL="static/", STATIC_ROOT="static")
django.setup()
management.call_command(*sys.argv[1:], verbosity=0)
"""


@pytest.fixture
def shop(tmp_path: Path) -> None:
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/models.py").write_text(DJANGO)
    (tmp_path / "shop/__init__.py").touch()


def test_the_first_example(run: Run) -> None:
    assert re.fullmatch(r"\d{19} 2\d{3}-.*\+00:00\nord_\w{13}\n2\d{7}-0001\n", run(FIRST))


def test_sqlalchemy(run: Run, store: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("FLAKEGEN_STORE", store)
    source = """
from sqlalchemy import create_engine, orm
Base.metadata.create_all(engine := create_engine("sqlite://"))
with orm.Session(engine) as session:
    session.add_all([Order(), Order()])
    print(*[order.id for order in session.query(Order)])
"""
    assert [flakegen.decode(id).time.year >= 2026 for id in set(run(SQLALCHEMY + source).split())] == [True, True]


@pytest.mark.usefixtures("shop")
def test_django_through_migrations_and_bulk_create(run: Run, store: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("FLAKEGEN_STORE", store)
    run(MANAGE, "makemigrations", "shop")
    run(MANAGE, "makemigrations", "--check")
    source = """
from shop.models import Order, as_json
Order.objects.create()
Order.objects.bulk_create([Order(), Order()])
for order in Order.objects.all(): print(as_json(order).content.decode())
"""
    ids = {json.loads(line)["id"] for line in run(MANAGE + source, "migrate").splitlines()}
    assert [isinstance(id, str) and flakegen.decode(id).time.year >= 2026 for id in ids] == [True] * 3


@pytest.mark.usefixtures("shop")
@pytest.mark.parametrize("has_store", [True, False])
def test_django_needs_no_store_before_the_first_id(run: Run, silent_store: str, has_store: bool, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("FLAKEGEN_STORE", silent_store if has_store else "")
    monkeypatch.setenv("FLAKEGEN_MAX_WAIT", "100ms")
    source = """
import flakegen, shop.models
try: shop.models.Order()
except flakegen.Error as error: print(error.kind)
"""
    assert run(MANAGE + source, "collectstatic", "--noinput") == ("store\n" if has_store else "invalid_config\n")
