"""The words of the review screens."""

from datetime import timedelta

from babel.dates import format_timedelta

from dermpi.hub.concerns import Reason
from dermpi.records import clock
from dermpi.web.language import _
from dermpi.web.services import services
from dermpi.wording import N_

# A badge's few words, and what the specialist should make of it.
REASONS = {
    Reason.CONFLICT: (
        N_("Conflict"),
        N_("These were written without sight of each other. All stand until someone answers again."),
    ),
    Reason.MOVED_AWAY: (
        N_("Picture moved away"),
        N_("The answer rests on a picture that the clinic has since filed under another lesion."),
    ),
    Reason.MOVED_HERE: (
        N_("Picture moved here"),
        N_("A picture was answered while it was filed under another lesion. Answer for this one."),
    ),
    Reason.REFERRED: (N_("Referred"), N_("The clinic asks for a specialist's opinion.")),
    Reason.EXCISION: (N_("For excision"), N_("The clinic has decided to excise.")),
    Reason.SELF_EXAM: (
        N_("Patient's photograph"),
        N_("The patient sent a photograph, and was told only how soon to see a doctor."),
    ),
    Reason.NOT_FOLLOWED: (
        N_("Clinic decided otherwise"),
        N_("The answer advises excision or referral, and the clinic's latest decision is neither."),
    ),
    Reason.RAISED: (N_("New concern"), N_("A symptom or a graver opinion was added after the answer.")),
    Reason.OVERRIDDEN: (N_("Opinion overridden"), N_("The clinic decided on less than the device advised.")),
    Reason.UNDECIDED: (
        N_("No decision"),
        N_("The device flagged a picture or could give no opinion, and nobody has decided on it."),
    ),
    Reason.NEW_PICTURE: (N_("New picture"), N_("A picture has come since the answer.")),
}


def time_since(seconds: float) -> str:
    """Since that many seconds after 1970, such as "3 days"."""
    span = timedelta(seconds=clock.now().timestamp() - seconds)
    if span < timedelta(minutes=1):
        return _("under a minute")
    return format_timedelta(span, threshold=2, locale=services().settings.screen.language)
