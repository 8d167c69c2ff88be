"""The pages of a DAG's past runs."""

from fastapi import APIRouter

ROUTERS: list[APIRouter] = []
