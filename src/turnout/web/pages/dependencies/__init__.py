"""The pages of assets, and of the links between DAGs."""

from fastapi import APIRouter

ROUTERS: list[APIRouter] = []
