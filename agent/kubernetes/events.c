#include "agent/kubernetes/events.h"

#include "agent/kubernetes/pods.h"

static bool apply(struct events *events, GError **error)
{
	/* An annotation may hold any character. */
	g_autoptr(json_t) event =
		json_loadb(events->line->str, events->line->len, JSON_ALLOW_NUL, NULL);
	const char *type = json_string_value(json_object_get(event, "type")) ?: "";
	const json_t *object = json_object_get(event, "object");

	if (g_str_equal(type, "ERROR"))
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE, "it ended the watch: %.300s",
				  json_string_value(json_object_get(object, "message"))
					  ?: "it gave no reason");

	Pod *pod = pod_from_metadata(json_object_get(object, "metadata"), events->keys);

	if (pod)
		pods_put(pod, g_str_equal(type, "DELETED"));
	events->skipped += !pod;
	return true;
}

bool events_read(struct events *events, const char *bytes, size_t size, GError **error)
{
	while (size) {
		const char *end = memchr(bytes, '\n', size);
		size_t length = end ? (size_t)(end - bytes) + 1 : size;

		events->line = events->line ?: g_string_new(NULL);
		events->is_too_long |= events->line->len + length > EVENT_MAX_BYTES;
		if (!events->is_too_long)
			g_string_append_len(events->line, bytes, (gssize)length);
		bytes += length;
		size -= length;
		if (!end)
			break;

		bool goes_on = events->is_too_long || apply(events, error);

		events->skipped += events->is_too_long;
		events_clear(events);
		if (!goes_on)
			return false;
	}
	return true;
}

void events_clear(struct events *events)
{
	if (events->line)
		g_string_free(g_steal_pointer(&events->line), true);
	events->is_too_long = false;
}
