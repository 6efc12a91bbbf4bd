"""Fields that show the store's columns in Django's types, and managers that know its database."""

from datetime import datetime
from typing import Any, ClassVar

from django.db import models
from django.db.models import lookups
from django.db.models.expressions import Col
from taskferry.model import ids

from taskferry_django.conf import setting
from taskferry_django.times import aware

# SQL in which `{t}` is the table, or such SQL by database vendor.
Formula = str | dict[str, str]


def hex_id(column: str) -> dict[str, str]:
    return {
        "sqlite": f"CASE WHEN {{t}}.{column} IS NOT NULL THEN printf('%%016x', {{t}}.{column}) END",
        "postgresql": f"lpad(to_hex({{t}}.{column}), 16, '0')",
    }


def policy_value(key: str) -> dict[str, str]:
    # One damaged row must not spoil a whole list.
    value = f"json_extract({{t}}.policy, '$.{key}')"
    return {
        "sqlite": f"CASE WHEN json_valid({{t}}.policy) THEN {value} END",
        "postgresql": f"""substring({{t}}.policy from '"{key}":"([^"]*)"')""",
    }


def wrapped(template: str, formula: dict[str, str]) -> dict[str, str]:
    """A formula put in the place of `$` in `template`."""
    return {vendor: template.replace("$", sql) for vendor, sql in formula.items()}


FUNC = "replace({t}.task, ':', '.')"
HOOK = wrapped("replace($, ':', '.')", policy_value("hook"))


class _DerivedCol(Col):
    target: Any

    def as_sql(self, compiler: Any, connection: Any, formula: Formula = "") -> Any:
        column, parameters = super().as_sql(compiler, connection)
        formula = formula or self.target.formula
        sql = formula if isinstance(formula, str) else formula[connection.vendor]
        return f"({sql.format(t=column.rpartition('.')[0])})", parameters


class _Derived:
    """A field with a formula for a column. It can be read, filtered and ordered by."""

    def __init__(self, formula: Formula = "", **options: Any) -> None:
        self.formula = formula
        super().__init__(**options)

    def get_col(self: Any, alias: str, output_field: Any = None) -> Col:
        return _DerivedCol(alias, self, output_field or self)


class DerivedText(_Derived, models.CharField):
    def __init__(self, formula: Formula = "", **options: Any) -> None:
        super().__init__(formula, **{"max_length": 500, **options})


class JobName(DerivedText):
    """A job's label, or else its id."""

    def __init__(self, **options: Any) -> None:
        super().__init__(wrapped("coalesce({t}.label, $)", hex_id("id")), **options)


@JobName.register_lookup
class _Named(lookups.Exact):
    """Asks the columns, which have indexes, in place of the formula."""

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        if not (isinstance(self.lhs, _DerivedCol) and isinstance(self.rhs, str)):
            return super().as_sql(compiler, connection)
        sql, values = "{t}.label IS NOT NULL AND {t}.label = %s", [self.rhs]
        if (id := ids.parse(self.rhs)) is not None:
            sql += f" OR ({{t}}.id = {id} AND {{t}}.label IS NULL)"
        return self.lhs.as_sql(compiler, connection, sql)[0], values


class DerivedNumber(_Derived, models.IntegerField):
    pass


class DerivedFlag(_Derived, models.BooleanField):
    pass


class Moment(_Derived, models.DateTimeField):
    """Seconds since the epoch, as a datetime."""

    def __init__(self, seconds: str = "", **options: Any) -> None:
        self.seconds = seconds
        super().__init__(f"to_timestamp({seconds})", **options)


class Seconds(models.Func):
    """A `Moment` as it is stored. It sorts alike, and is far cheaper."""

    output_field: Any = models.FloatField()

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> Any:
        column: Any = self.source_expressions[0]
        return column.as_sql(compiler, connection, column.target.seconds)


class _InSeconds(lookups.BuiltinLookup):
    """Makes datetimes only of the rows so close to the bound that rounding could matter."""

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        exact, parameters = super().as_sql(compiler, connection)
        if not (isinstance(self.lhs, _DerivedCol) and isinstance(self.rhs, datetime)):
            return exact, parameters
        seconds, _ = compiler.compile(Seconds(self.lhs))
        bound, compared = aware(self.rhs).timestamp(), self.get_rhs_op(connection, "%s")
        sql = f"CASE WHEN abs({seconds} - %s) < 0.001 THEN {exact} ELSE {seconds} {compared} END"
        return sql, (bound, *parameters, bound)


for _base in (
    lookups.LessThan,
    lookups.LessThanOrEqual,
    lookups.GreaterThan,
    lookups.GreaterThanOrEqual,
):
    Moment.register_lookup(type(_base.__name__, (_InSeconds, _base), {}))


class JobId(models.Field):
    """An integer column, as the text that stands for a job everywhere else."""

    def get_internal_type(self) -> str:
        return "BigIntegerField"

    def from_db_value(self, value: int | None, *_: object) -> str | None:
        return None if value is None else ids.show(value)

    def get_prep_value(self, value: Any) -> int | None:
        # No job has the id 0.
        return None if value is None else ids.parse(str(value).strip()) or 0


class StoreManager(models.Manager[Any]):
    """Reads the database that holds the jobs, whatever the project's routers say."""

    queryset_class: ClassVar[type[models.QuerySet[Any]]] = models.QuerySet

    def get_queryset(self) -> models.QuerySet[Any]:
        return self.queryset_class(self.model, using=self._db or setting().database)


class Hidden(models.Manager[Any]):
    """The default manager of each table, so that `dumpdata` leaves out rows it cannot restore."""

    def get_queryset(self) -> models.QuerySet[Any]:
        return super().get_queryset().none()
