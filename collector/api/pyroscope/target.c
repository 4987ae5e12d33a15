#include "collector/api/pyroscope/target.h"

#include "collector/api/pyroscope/matcher.h"
#include "collector/api/pyroscope/profile_type.h"
#include "collector/ingest/push.h"
#include "collector/query/text_set.h"

#define NOTHING "capture=\"\""

static const struct catalog_entry *find_entry(const Matches *matches, const char *type_id)
{
	for (size_t i = 0; i < matches->entries->len; i++) {
		g_autofree char *id = entry_type_id(matches->entries->pdata[i]);

		if (profile_type_equal(id, type_id))
			return matches->entries->pdata[i];
	}
	return NULL;
}

static bool add_capture(void *captures, const char *const *values, GError **error)
{
	text_set_add(captures, values[0]);
	return true;
}

/* Leaves `*chosen` NULL if no capture has selected samples. */
static bool choose_capture(const Matches *matches, const struct catalog_entry *entry, char **chosen,
			   GError **error)
{
	static const char *const preferred[] = { DEFAULT_CAPTURE, PUSH_SDK_CAPTURE,
						 PUSH_OTLP_CAPTURE };
	bool has_choice = g_hash_table_size(entry->captures) > 1;
	g_autoptr(GHashTable) sampled = text_set_new();
	g_auto(GStrv) names = NULL;

	if (has_choice &&
	    !catalog_label_values(matches->selection, entry, (const char *[]){ "capture", NULL },
				  add_capture, sampled, error))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(preferred); i++) {
		if (g_hash_table_contains(sampled, preferred[i])) {
			*chosen = g_strdup(preferred[i]);
			return true;
		}
	}
	names = text_set_sorted(has_choice ? sampled : entry->captures, 2);
	if (names[0] && names[1])
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"%u captures have such samples, and may have measured the same work\n"
			"  add one to the selector, such as capture=\"%s\" or capture=\"%s\"",
			g_hash_table_size(sampled), names[0], names[1]);
	*chosen = g_strdup(names[0]);
	return true;
}

Selection *target_select(const Call *call, struct target target, GError **error)
{
	g_auto(Matches) matches = { 0 };
	const struct catalog_entry *entry;
	g_autofree char *capture = NULL;
	struct selection_text text = { .match = NOTHING };
	const char *events[2] = { NULL };

	if (!profile_type_check(target.type_id, error) ||
	    !matches_find(&matches, call, target.selector, target.range, error))
		return NULL;
	entry = find_entry(&matches, target.type_id);
	if (entry && !choose_capture(&matches, entry, &capture, error))
		return NULL;
	/* A selection would take an event of this name for all of them. */
	if (capture && !g_str_equal(entry->event, EVERY_EVENT)) {
		events[0] = entry->event;
		text = (struct selection_text){ events, .match = matches.selection->match_text,
						.captures = capture };
	}
	return call_select(call, text, target.range, error);
}
