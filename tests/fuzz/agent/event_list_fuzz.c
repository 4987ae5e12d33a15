#include "agent/perf/event.h"
#include "tests/support/fuzz.h"
#include "tests/unit/agent/fake_sysfs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	g_autoptr(GArray) events = event_list_new();
	g_autoptr(GError) error = NULL;
	bool parsed = event_list_parse(events, text ? text : "", fake_sysfs(), &error);

	g_assert(parsed == !error && parsed == (events->len > 0));
	g_assert(parsed || g_utf8_validate(error->message, -1, NULL));
	g_assert(events->len <= TALLY_MAX_READINGS);
	for (unsigned i = 0; i < events->len; i++) {
		const struct event *event = &g_array_index(events, struct event, i);

		g_assert(*event->name && strlen(event->name) <= TALLY_MAX_LABEL_BYTES);
		g_assert(event->n_encodings && event->n_encodings <= EVENT_MAX_ENCODINGS);
		g_assert(i ? event->group - event[-1].group <= 1 : event->group == 0);
	}
	return 0;
}
