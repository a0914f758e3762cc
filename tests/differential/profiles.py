"""Which features the generator may use."""
from differential import alterations

# What a client of Redshift could write, given a MERGE with the whole grammar.
REDSHIFT = frozenset({
    "any_join",  # an ON with no equality between source and target
    "by_source",
    "division",
    "duplicate_keys",  # in the target; the source may always have them
    "generated_names",  # columns that are named like the proxy's own
    "key_changes",
    "not_null",
    "old_and_new",  # in RETURNING
    "parameters",
    "remove_duplicates",
    "returning",
    "returning_order",
    "shadowed_aliases",  # a subquery's table takes the alias of the source or the target
    "subqueries",
})

# The warehouse plan on a real PostgreSQL.
WAREHOUSE = REDSHIFT | {
    "check",
    "dropped_columns",
    "function_sources",
    "json",
    "key_words",  # as the names of columns, and as labels
    "loose_numeric",  # no precision, so that 1.0 and 1.00 differ
    "mistakes",  # statements that must fail before they run
    "mixed_case",
    "multi_column_set",
    "postgres_expressions",
    "unique",
    "user_functions",  # volatile ones and others, in conditions
}

POSTGRES = WAREHOUSE | {"inheritance", "partitions", "row_subqueries", "views"}

# Greenplum drops the ORDER BY of a subquery, and reserves more key words.
GREENPLUM = (WAREHOUSE - {"returning_order", "key_words"}) | {"greenplum_layouts"}
CLUSTER = {"redshift": REDSHIFT, "greenplum": GREENPLUM}

# Not a feature of statements: every target has a primary key, as an append-only view does.
KEYED = frozenset({"always_keyed"})

# These concern what happens around a statement, and are switched on by name.
ALTERATIONS = frozenset(alterations.KINDS)
GROUPS = {"alterations": ALTERATIONS}
# A column of the source that fails for rows that need not use it.
FAILING = frozenset({"failing_sources"})
ALL = POSTGRES | FAILING | ALTERATIONS | {"writer", "repetition", "greenplum_layouts"}

PROFILES = {"postgres": POSTGRES, "warehouse": WAREHOUSE, "redshift": REDSHIFT}


def within_version(features, version_num):
    """Some features need a newer server, and some forms of the others do."""
    lacked = {"partitions"} if version_num < 110000 else set()
    return (features | ({"join_aliases"} if version_num >= 140000 else set())) - lacked
