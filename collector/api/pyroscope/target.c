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

static const char *const preferred[] = { DEFAULT_CAPTURE, PUSH_SDK_CAPTURE, PUSH_OTLP_CAPTURE };

/* `sampled` leads from each capture to the text set of its services. */
static bool add_service(void *sampled, const char *const *values, GError **error)
{
	if (!g_hash_table_contains(sampled, values[0]))
		g_hash_table_insert(sampled, g_strdup(values[0]), text_set_new());
	text_set_add(g_hash_table_lookup(sampled, values[0]), values[1]);
	return true;
}

static struct target_part *add_part(TargetParts *parts, const char *capture)
{
	parts->items[parts->n] = (struct target_part){ capture, .shared_services = text_set_new() };
	return &parts->items[parts->n++];
}

/* `seen` has the services of the earlier parts. */
static void add_sampled(TargetParts *parts, const char *capture, GHashTable *services,
			GHashTable *seen)
{
	struct target_part *part = add_part(parts, capture);
	GHashTableIter iter;
	void *service;

	g_hash_table_iter_init(&iter, services);
	while (g_hash_table_iter_next(&iter, &service, NULL)) {
		if (g_hash_table_contains(seen, service))
			text_set_add(part->shared_services, service);
		else
			part->has_own_service = true;
		text_set_add(seen, service);
	}
}

static gboolean is_unseen(void *service, void *unused, void *seen)
{
	return !g_hash_table_contains(seen, service);
}

/* False if there are too many. */
static bool add_preferred(TargetParts *parts, const Call *call, GHashTable *sampled)
{
	g_autoptr(GHashTable) seen = text_set_new();
	g_auto(GStrv) names = text_set_sorted(sampled, SIZE_MAX);

	for (size_t i = 0; i < G_N_ELEMENTS(preferred); i++)
		if (g_hash_table_contains(sampled, preferred[i]))
			add_sampled(parts, preferred[i], g_hash_table_lookup(sampled, preferred[i]),
				    seen);
	if (!parts->n || g_hash_table_contains(sampled, DEFAULT_CAPTURE))
		return true;
	/* Agents may sample the event in a capture of their own, as they do wall-clock. */
	for (char **name = names; *name; name++) {
		GHashTable *services = g_hash_table_lookup(sampled, *name);

		if (!g_hash_table_find(services, is_unseen, seen))
			continue;
		if (parts->n == MAX_TARGET_PARTS)
			return false;
		add_sampled(parts, call_text(call, *name), services, seen);
	}
	return true;
}

/* Adds no part if no capture has selected samples. */
static bool choose_captures(TargetParts *parts, const Call *call, const Matches *matches,
			    const struct catalog_entry *entry, GError **error)
{
	static const char *const by[] = { "capture", SERVICE_LABEL, NULL };
	bool has_choice = g_hash_table_size(entry->captures) > 1;
	g_autoptr(GHashTable) sampled = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							      (GDestroyNotify)g_hash_table_unref);
	g_auto(GStrv) names = NULL;

	if (has_choice &&
	    !catalog_label_values(matches->selection, entry, by, add_service, sampled, error))
		return false;
	if (add_preferred(parts, call, sampled) && parts->n)
		return true;
	names = text_set_sorted(has_choice ? sampled : entry->captures, 2);
	if (names[0] && names[1])
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"%u captures have such samples, and may have measured the same work\n"
			"  add one to the selector, such as capture=\"%s\" or capture=\"%s\"",
			g_hash_table_size(sampled), names[0], names[1]);
	if (names[0])
		add_part(parts, call_text(call, names[0]));
	return true;
}

bool target_select(TargetParts *parts, const Call *call, struct target target, GError **error)
{
	g_auto(Matches) matches = { 0 };
	const struct catalog_entry *entry;
	struct selection_text text = { .match = NOTHING };
	const char *events[2] = { NULL };

	if (!profile_type_check(target.type_id, error) ||
	    !matches_find(&matches, call, target.selector, target.range, error))
		return false;
	entry = find_entry(&matches, target.type_id);
	/* A selection would take an event of this name for all of them. */
	if (entry && !g_str_equal(entry->event, EVERY_EVENT)) {
		events[0] = entry->event;
		if (!choose_captures(parts, call, &matches, entry, error))
			return false;
	}
	if (parts->n)
		text = (struct selection_text){ events, .match = matches.selection->match_text };
	else
		add_part(parts, DEFAULT_CAPTURE);
	for (size_t i = 0; i < parts->n; i++) {
		text.captures = parts->items[i].capture;
		if (!(parts->items[i].selection = call_select(call, text, target.range, error)))
			return false;
	}
	return true;
}

char *target_describe_left_out(const TargetParts *parts)
{
	GString *text = g_string_new(NULL);

	for (size_t i = 1; i < parts->n; i++)
		if (parts->items[i].has_own_service)
			g_string_append_printf(text, "%s capture=\"%s\"",
					       text->len ? " or" : "without the services only in",
					       parts->items[i].capture);
	return g_string_free(text, !text->len);
}

void target_parts_clear(TargetParts *parts)
{
	for (size_t i = 0; i < parts->n; i++) {
		g_clear_pointer(&parts->items[i].selection, selection_free);
		g_clear_pointer(&parts->items[i].shared_services, g_hash_table_unref);
	}
}
