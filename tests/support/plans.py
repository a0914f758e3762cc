"""The flags that select each plan in front of PostgreSQL."""

PLANS = {"postgres": (), "warehouse": ("--dialect", "redshift")}


def plan_flags(plan, database):
    """A server that has MERGE would be left to run it, so the proxy is told to rewrite anyway."""
    return PLANS[plan] + ("--rewrite", "always") * (database.server.version_num >= 150000)
