"""The API, with a module for each group of routes."""

from recblend.server.routes import changes, lists, status

routers = [lists.router, changes.router, status.router]
