"""Airflow's shared streams, whose ack mode tells a trigger when its event is in the database."""

from airflow.triggers.shared_stream import AdvanceItem, SharedStreamProducer

__all__ = ["AdvanceItem", "SharedStreamProducer"]
