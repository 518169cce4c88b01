"""Storing sector plans."""

import msgspec

from sectorcast.schemas.plans import PlanStored, SectorPlan
from sectorcast.services.inputs.plans import update_plan
from sectorcast.storage.reference import ReferenceRepository


def store_plan(reference: ReferenceRepository, airspace_name: str, content: bytes) -> PlanStored:
    """`content` is a plan as JSON, which replaces the stored one, or an OTMV plan as XML, which is added to it."""
    airspace = reference.get_reference_data().get_airspace(airspace_name)
    warnings: list[str] = []

    def build_document(stored: SectorPlan | None) -> tuple[bytes, dict[str, int]]:
        plan, warnings[:] = update_plan(stored or SectorPlan(), content, airspace)
        return msgspec.json.encode(plan), {name: len(getattr(plan, name)) for name in plan.__struct_fields__}

    document = reference.plans.update(airspace_name, build_document)
    return PlanStored(document.version, **document.summary, warnings=warnings)
