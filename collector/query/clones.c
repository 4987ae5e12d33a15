#include "collector/query/clones.h"

#include "collector/query/source_list.h"

/* What it takes to tell an agent's machines apart. */
enum difference { ONE_MACHINE, BY_NAME, BY_NAME_AND_BOOT };

static int compare_starts(const void *left, const void *right)
{
	const struct source_info *a = *(struct source_info *const *)left;
	const struct source_info *b = *(struct source_info *const *)right;

	return strcmp(a->identity.capture, b->identity.capture) ?: COMPARE(a->span.first_start_ns, b->span.first_start_ns) ?: COMPARE(a->identity.id, b->identity.id);
}

/* `later` began no sooner than `earlier`. Strings are interned, so their addresses compare. */
static enum difference difference_of(const struct source_info *earlier,
				     const struct source_info *later)
{
	if (earlier->identity.run == later->identity.run ||
	    later->span.first_start_ns >= earlier->span.last_end_ns - earlier->span.window_ns / 2)
		return ONE_MACHINE;
	if (earlier->identity.host != later->identity.host)
		return BY_NAME;
	return earlier->span.boot_id != later->span.boot_id ? BY_NAME_AND_BOOT : ONE_MACHINE;
}

static enum difference find_difference(struct source_info *const *sources, size_t n)
{
	g_autofree struct source_info **sorted =
		g_memdup2(sources, n * sizeof(struct source_info *));
	const struct source_info *last_to_end = NULL;
	enum difference found = ONE_MACHINE;

	qsort(sorted, n, sizeof(struct source_info *), compare_starts);
	for (size_t i = 0; i < n; i++) {
		const struct source_info *source = sorted[i];

		if (last_to_end && last_to_end->identity.capture != source->identity.capture)
			last_to_end = NULL;
		if (last_to_end)
			found = MAX(found, difference_of(last_to_end, source));
		if (!last_to_end || source->span.last_end_ns > last_to_end->span.last_end_ns)
			last_to_end = source;
	}
	return found;
}

void clones_tell_apart(GPtrArray *sources, GStringChunk *text)
{
	struct source_info **all = (struct source_info **)sources->pdata;

	for (size_t first = 0, end = 0; first < sources->len; first = end) {
		enum difference difference;

		while (end < sources->len && all[end]->identity.agent == all[first]->identity.agent)
			end++;
		difference =
			end - first > 1 ? find_difference(all + first, end - first) : ONE_MACHINE;
		for (size_t i = first; difference != ONE_MACHINE && i < end; i++) {
			g_autofree char *machine = g_strjoin(
				" ", all[i]->identity.agent,
				difference == BY_NAME_AND_BOOT ? all[i]->span.boot_id : "",
				all[i]->identity.host, NULL);

			all[i]->machine = g_string_chunk_insert_const(text, machine);
		}
	}
}
