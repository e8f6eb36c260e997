"""The API, with a module for each group of routes."""

from recblend.server.routes import changes, lists, stats, status

routers = [lists.router, changes.router, stats.router, status.router]
