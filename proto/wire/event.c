#include "tally/wire/event.h"

#include <glib.h>

struct tally_event_parts tally_event_split(const char *event)
{
	const char *library = strstr(event, "::"), *slash = strchr(event, '/');
	const char *place = strchrnul(event, '@');
	const char *name = library && library < place			      ? library + 2
			   : slash && slash < place && strchr(slash + 1, '/') ? slash + 1
									      : event;

	return (struct tally_event_parts){ event, name, name + strcspn(name, ":/@") };
}

bool tally_event_is_named(struct tally_event_parts event, const char *name)
{
	size_t length = event.suffix - event.name;

	return strlen(name) == length && g_ascii_strncasecmp(event.name, name, length) == 0;
}

bool tally_event_same_scope(struct tally_event_parts a, struct tally_event_parts b)
{
	return a.name - a.prefix == b.name - b.prefix &&
	       strncmp(a.prefix, b.prefix, a.name - a.prefix) == 0 &&
	       strcmp(a.suffix, b.suffix) == 0;
}

bool tally_event_is_clock(const char *event)
{
	struct tally_event_parts parts = tally_event_split(event);

	return tally_event_is_named(parts, "cpu-clock") ||
	       tally_event_is_named(parts, "task-clock");
}
