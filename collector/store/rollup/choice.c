/*
 * A rollup serves a query if the query selects all of its sources, and their stamps and its symbols
 * are what they were.
 */
#include "collector/store/rollup/choice.h"

enum use {
	USE_UNSUITED, /* the query cannot use it */
	USE_SUSPECT,  /* the same, but perhaps because it is stale in every tier */
	USE_STALE,    /* much of the tier below may still be right */
	USE_WHOLE,    /* the query takes all of it */
	USE_SERVICES, /* it takes those services that it selects */
	USE_IN_SUM,   /* it is a part of a group that is taken whole */
};

struct Choice {
	const Manifest *manifest;
	Part *part;
	SummarySet *into;
	bool by_service; /* as the set was at first */
	size_t n_listed; /* the part's sources that have samples and are in a group */
	bool suspect;
	enum use uses[]; /* for each group */
};

static const struct manifest_group *group_at(const Choice *choice, size_t index)
{
	return choice->manifest->groups->pdata[index];
}

static enum use judge_group(Choice *choice, const struct manifest_group *group)
{
	const Part *part = choice->part;
	const struct manifest_member *members = (const void *)group->members->data;
	size_t n_selecting[SELECTS_OTHERWISE + 1] = { 0 }, n_members = group->members->len,
					       n_usable;
	bool changed = false, by_service;

	for (size_t i = 0; i < n_members; i++) {
		uint32_t index = part_find(part, members[i].source);

		if (index == TALLY_ABSENT)
			continue;
		n_selecting[part->selected->sources[index].selects]++;
		changed |= part->facts[index].stamp != members[i].stamp;
		choice->n_listed += part->facts[index].samples > 0;
	}
	n_usable = MAX(n_selecting[SELECTS_ALL], n_selecting[SELECTS_SERVICES]);
	by_service = choice->by_service || n_selecting[SELECTS_SERVICES];
	/*
	 * A few members that are missing may be gone from the store, and not just left unselected.
	 */
	if (n_usable < n_members || group->renamed)
		return 2 * n_usable >= n_members ? USE_SUSPECT : USE_UNSUITED;
	if (changed)
		return USE_STALE;
	return !by_service ? USE_WHOLE : group->services->len ? USE_SERVICES : USE_UNSUITED;
}

Choice *choice_new(const Manifest *manifest, Part *part, SummarySet *into)
{
	Choice *choice = g_malloc0(sizeof(*choice) + manifest->groups->len * sizeof(enum use));
	enum use *uses = choice->uses;
	size_t n_sampled = 0;

	*choice = (Choice){ manifest, part, into, into->by_service };
	for (size_t i = 0; i < manifest->groups->len; i++) {
		const struct manifest_group *group = group_at(choice, i);
		bool all_whole = true;

		if (!g_str_equal(group->event, part->selected->query->event))
			continue;
		if (!group->n_parts) {
			uses[i] = judge_group(choice, group);
			continue;
		}
		for (size_t at = i - group->n_parts; at < i; at++)
			all_whole &= uses[at] == USE_WHOLE;
		for (size_t at = i - group->n_parts; all_whole && at <= i; at++)
			uses[at] = at < i ? USE_IN_SUM : USE_WHOLE;
	}
	for (size_t i = 0; i < part->selected->n_sources; i++)
		n_sampled += part->facts[i].samples > 0;
	choice->suspect = n_sampled > choice->n_listed;
	return choice;
}

void choice_free(Choice *choice)
{
	g_free(choice);
}

/* What the query takes of a group, as struct manifest_service. The whole has no name. */
static GArray *list_taken(const Choice *choice, size_t index)
{
	const struct manifest_group *group = group_at(choice, index);
	const struct manifest_service *services = (const void *)group->services->data;
	const struct manifest_service whole = { NULL, group->whole };
	GArray *taken = g_array_new(false, false, sizeof(*services));
	enum use use = choice->uses[index];

	for (size_t i = 0; use == USE_SERVICES && i < group->services->len; i++)
		if (tally_selector_accepts(choice->part->selected->query->match, SERVICE_LABEL,
					   services[i].name))
			g_array_append_val(taken, services[i]);
	if (use == USE_WHOLE ||
	    (taken->len && taken->len == group->services->len && !choice->by_service))
		g_array_append_val(g_array_set_size(taken, 0), whole);
	return taken;
}

void choice_want_blobs(const Choice *choice, Blobs *blobs)
{
	for (size_t i = 0; i < choice->manifest->groups->len; i++) {
		g_autoptr(GArray) taken = list_taken(choice, i);

		for (size_t t = 0; t < taken->len; t++)
			blobs_want(blobs, choice->manifest,
				   g_array_index(taken, struct manifest_service, t).blob);
	}
}

/* Adds what the query takes of a group, or makes it stale if any of that could not be fetched. */
static bool add_group(Choice *choice, size_t index, const Blobs *blobs, GError **error)
{
	g_autoptr(GArray) taken = list_taken(choice, index);
	const struct manifest_service *services = (const void *)taken->data;
	const Selected *selected = choice->part->selected;
	const Manifest *manifest = choice->manifest;

	for (size_t i = 0; i < taken->len; i++) {
		if (blobs_get(blobs, manifest, services[i].blob))
			continue;
		for (size_t at = index - group_at(choice, index)->n_parts; at <= index; at++)
			choice->uses[at] = USE_STALE;
		schedule_rebuild(selected->cache->schedule, manifest->tier, manifest->start_ns);
		return true;
	}
	for (size_t i = 0; i < taken->len; i++) {
		size_t size;
		const void *body =
			g_bytes_get_data(blobs_get(blobs, manifest, services[i].blob), &size);
		Summary *sum = summary_set_sum(choice->into, services[i].name);

		if (!summary_add_packed(sum, cursor_over(body, size), error) ||
		    !store_query_check(selected->query, summary_set_bytes(choice->into), error))
			return false;
		summary_set_trim(choice->into, sum);
	}
	return true;
}

/* `to` may be NULL. */
static void move_members(const struct manifest_group *group, Part *from, Part *to)
{
	for (size_t i = 0; i < group->members->len; i++) {
		uint32_t index = part_find(
			from, g_array_index(group->members, struct manifest_member, i).source);

		if (index != TALLY_ABSENT)
			part_move_source(from, index, to);
	}
}

bool choice_add(Choice *choice, const Blobs *blobs, Part *finer, bool *served, GError **error)
{
	for (size_t i = 0; i < choice->manifest->groups->len; i++)
		if (!add_group(choice, i, blobs, error))
			return false;
	for (size_t i = 0; i < choice->manifest->groups->len; i++) {
		const struct manifest_group *group = group_at(choice, i);
		enum use use = choice->uses[i];

		choice->suspect |= use == USE_SUSPECT || use == USE_STALE;
		if (use == USE_STALE)
			move_members(group, choice->part, finer);
		if (use <= USE_STALE)
			continue;
		*served = true;
		move_members(group, choice->part, NULL);
		for (size_t file = 0; file < group->symbols->len; file++)
			summary_set_note_symbols(
				choice->into,
				&g_array_index(group->symbols, struct symbol_version, file));
	}
	return true;
}

bool choice_suspects_stale(const Choice *choice)
{
	return choice->suspect;
}
