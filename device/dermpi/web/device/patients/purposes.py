"""Why the clinic takes a picture: for a lesion's record, for one slot of its picture set, or just to look."""

import dataclasses
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import msgspec
import numpy as np
from flask import current_app, get_template_attribute, render_template, url_for
from markupsafe import Markup
from msgspec.structs import replace

from dermpi.atlas.cases import Case, Modality
from dermpi.care.entities import OWN_SOURCE, Lesion
from dermpi.care.events import CalibrationMark, Capture, Slot
from dermpi.care.history import day_of
from dermpi.care.programme import Silence
from dermpi.care.standing import flag_of, gravest_picture, rank
from dermpi.care.state import LesionState
from dermpi.clinic import examining
from dermpi.clinic.opinions import advice_of, for_a_clinic, in_silence
from dermpi.errors import DermpiError
from dermpi.hardware.interface import Light
from dermpi.imaging.loader import encode_jpeg
from dermpi.imaging.reduce import reduce
from dermpi.records.store import Store
from dermpi.retrieval.results import Circumstances, Opinion, Result
from dermpi.retrieval.search import Searcher
from dermpi.web.device.filing import Filing, filings
from dermpi.web.device.phone.network import Way, way_of
from dermpi.web.shared import forms
from dermpi.web.shared.examinations import Examination, Purpose, Shot
from dermpi.web.shared.language import N_, _
from dermpi.web.shared.record import render_state
from dermpi.web.shared.search.searching import exploration_of, reconsider
from dermpi.web.shared.services import services
from dermpi.web.shared.staff.access import current_store

_ALONGSIDE = ThreadPoolExecutor(1, "twin")  # searches a tap's second picture while its first is searched


def draft_of(shot: Shot, lesion: Lesion, **fields: Any) -> Capture:
    if (info := shot.info) is None:
        return Capture(lesion=lesion.id, imported=True, lossy=shot.lossy, **fields)
    state = info.calibration.state
    return Capture(
        lesion=lesion.id,
        profile=info.calibration.profile,
        calibration=CalibrationMark.GOOD if state == "ok" else CalibrationMark(state),
        micrometres_per_pixel=info.microns_per_pixel,
        light=info.light.value,
        lossy=info.camera.lossy,
        settings=msgspec.json.decode(msgspec.json.encode(info)),
        synthetic=info.scene == "drawn",
        width=info.size[0],
        **fields,
    )


class InTheClinic(Purpose):
    def __init__(self) -> None:
        self._records = current_store()  # only to read: the next request may be another user's

    def to_show(self, result: Result) -> Result:
        return in_silence(for_a_clinic(result)) if self.is_silent() else for_a_clinic(result)

    def is_silent(self) -> bool:
        return self._records.programme.silence is not Silence.OFF

    def stands(self, examination: Examination) -> bool:
        """Whether the results still hold: not once an own case among the matches has been withdrawn."""
        matches = *examination.result.matches, *exploration_of(examination).matches
        own = {each.case.id for each in matches if each.case.source == OWN_SOURCE}
        return all(map(self._records.own_cases.holds, own))


class QuickLook(InTheClinic):
    def panel(self, examination: Examination) -> Markup:
        return Markup(render_template("visit/look_panel.html", examination=examination))


class OfLesion(InTheClinic):
    section = "patients"

    def __init__(self, lesion: Lesion) -> None:
        """A lesion that is new is stored only with its first picture."""
        super().__init__()
        self._lesion = lesion

    @property
    def lesion(self) -> Lesion:
        return current_store().lesions.find(self._lesion.id) or self._lesion

    def phone_url(self) -> str | None:
        lesion = self.lesion
        if way_of(current_store()) is Way.OFF:
            return None
        if lesion.number or lesion.position is None:
            return url_for("phone.for_lesion", id=lesion.id, referring=isinstance(self, ForSlot) or None)
        return url_for(
            "phone.for_new_lesion", patient=lesion.patient, **msgspec.structs.asdict(lesion.position)
        )

    def banner(self) -> Markup:
        patient = current_store().patients.get(self._lesion.patient)
        return get_template_attribute("record/parts.html", "banner")(patient, self.lesion)


class ForSlot(OfLesion):
    def __init__(self, lesion: Lesion, slot: Slot) -> None:
        super().__init__(lesion)
        self.slot, self.modality = slot, slot.modality
        self.light = Light(slot) if slot in (Slot.POLARISED, Slot.NON_POLARISED) else None

    def controls(self) -> Markup:
        return Markup('<p class="hint">{}</p>').format(current_app.extensions["words"].term(self.slot))

    def capture_url(self) -> str:
        return url_for("referring.fill", id=self._lesion.id, slot=self.slot)

    def back_url(self) -> str:
        return url_for("referring.page", id=self._lesion.id)


class Visit(OfLesion):
    """One tap on one lesion. `capture` is its draft once taken, or a stored one searched again."""

    both_lights = True

    def __init__(
        self, lesion: Lesion, capture: Capture | None = None, modality: Modality | None = None
    ) -> None:
        super().__init__(lesion)
        self.capture, self._modality = capture, modality or Modality.DERMOSCOPY
        self._twin: Capture | None = None
        self._twin_search: Future[tuple[Capture, Result]] | None = None

    def _state(self) -> LesionState:
        return examining.state_of(current_store(), self._lesion)

    def capture_url(self) -> str:
        lesion = self.lesion
        if lesion.number or lesion.position is None:
            return url_for("visits.follow_up", id=lesion.id)
        return url_for("visits.new_lesion", patient=lesion.patient, **msgspec.structs.asdict(lesion.position))

    def back_url(self) -> str:
        return url_for("patients.page", id=self._lesion.patient)

    def ghost_url(self) -> str | None:
        """The last visit's picture: a retake is not to be lined up with the attempt that it replaces."""
        state, today = self._state(), current_store().today()
        leading = [each for each in state.captures if not (each.twin or each.further)]
        earlier = [each for each in leading if day_of(each) != today] or leading
        earlier = [each for each in earlier if not each.self_exam] or earlier
        return url_for("captures.picture", id=earlier[-1].id, size="preview") if earlier else None

    def stands(self, examination: Examination) -> bool:
        """Whether the results still hold: not once the capture has been moved, or given other advice."""
        if stored := self.capture and self._records.captures.find(self.capture.id):
            shown = examination.result.opinion
            if stored.lesion != self._lesion.id or advice_of(stored.opinion) != advice_of(shown):
                return False
        return super().stands(examination)

    def is_silent(self) -> bool:
        stored = self.capture and self._records.captures.find(self.capture.id)
        return stored.withheld if stored else super().is_silent()

    def circumstances(self, shot: Shot) -> Circumstances:
        store, state = current_store(), self._state()
        draft = draft_of(shot, self._lesion, modality=self._modality)
        if other := shot.twin:
            twin = draft_of(other, self._lesion, twin=draft.id)
            self._twin_search = _ALONGSIDE.submit(_searched, store, services().searcher, state, twin, other)
        self.capture, told = examining.prepare(store, state, draft, shot.picture)
        return told

    def file(self, examination: Examination) -> None:
        lesion, shot, result, searcher = (
            self._lesion,
            examination.shot,
            examination.result,
            services().searcher,
        )
        assert self.capture
        taken = [(self.capture, shot, result)]
        if other := shot.twin:
            assert self._twin_search
            (draft, found), self._twin_search = self._twin_search.result(), None
            found = self.to_show(found)
            self._twin = replace(
                draft,
                made=current_store().stamp(),  # after the first's, whichever thread was quicker
                # Glare often spoils one light alone, which is no reason to flag the lesion.
                supporting=_is_spoilt(found) and not _is_spoilt(result),
                opinion=found.opinion,
            )
            taken.append((self._twin, other, found))
            examination.shot = dataclasses.replace(shot, twin=None)  # its frame need not be held

        def write(store: Store) -> None:
            for draft, each, found in taken:
                shown, picture = examining.shown_of(searcher, found), each.full_picture()
                each.full_picture.source = partial(np.asarray, picture)  # the uncorrected frame can go
                examining.file(store, lesion, draft, picture, found, shown, each.profile_bytes)
                each.full_picture.source = partial(store.captures.picture, draft.id)  # and now this one

        thumbnail = encode_jpeg(reduce(result.view.rgb, 160 * 120))
        filings().start(Filing(self.capture.id, lesion, thumbnail, write), current_store())

    def opinion(self, examination: Examination) -> Opinion:
        """The opinion to show: the visit's, if another of its pictures is graver than this one."""
        assert self.capture
        own = replace(self.capture, opinion=examination.result.opinion)
        stored = self._state().visit_on(day_of(own))
        visit = {each.id: each for each in (*stored, own)}
        if self._twin:
            visit.setdefault(self._twin.id, self._twin)  # it may not be saved yet
        gravest = gravest_picture([*visit.values()])
        if not (gravest and gravest.opinion and rank(flag_of(gravest)) < rank(flag_of(own))):
            return examination.result.opinion
        reason = N_("Another picture of this visit: %(_reason)s", _reason=gravest.opinion.reason)
        return replace(gravest.opinion, reason=reason)

    def keep_mark(self, examination: Examination, case: Case, relevant: bool | None) -> None:
        assert self.capture
        current_store().marks.set(saved(self.capture.id).id, case.id, relevant)

    def panel(self, examination: Examination) -> Markup:
        assert self.capture
        state = self._state()
        capture = state.event(self.capture.id) or self.capture
        return Markup(render_state("visit/visit_panel.html", state, examination=examination, capture=capture))


def _searched(
    store: Store, searcher: Searcher, state: LesionState, draft: Capture, shot: Shot
) -> tuple[Capture, Result]:
    draft, told = examining.prepare(store, state, draft, shot.picture)
    return draft, searcher.search(shot.view or shot.picture, circumstances=told)


def _is_spoilt(result: Result) -> bool:
    return (result.withheld or result).refused


def examination_of(capture: str) -> Examination | None:
    """The results from which a form about this capture was sent, if it was and they are still held."""
    examination = services().examinations.get(forms.text("examination"))
    visit = examination and examination.purpose
    return examination if isinstance(visit, Visit) and visit.capture and visit.capture.id == capture else None


def judge_again(examination: Examination | None, captures: list[Capture]) -> bool:
    """Bring captures, and the held results of any, up to date with the record. True if advice changed."""
    store, visit = current_store(), examination and examination.purpose
    shown = visit.capture.id if isinstance(visit, Visit) and visit.capture else None
    changed = examining.reassess(store, services().searcher, (each for each in captures if each.id != shown))
    if examination and shown and shown in (each.id for each in captures):
        before = advice_of(examination.result.opinion)
        reconsider(examination, examining.stored_circumstances(store, shown))
        store.captures.revise(shown, shown=examining.shown_of(services().searcher, examination.result))
        changed |= advice_of(examination.result.opinion) != before
    return changed


def saved(capture: str) -> Capture:
    """The capture, once it is durable. Nothing is added to one until then."""
    filings().wait()
    if filings().failure_of(capture):
        raise DermpiError(_("The picture is not saved yet. Save it first."))
    return current_store().captures.get(capture)
