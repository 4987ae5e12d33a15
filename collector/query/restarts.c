#include "collector/query/restarts.h"

struct start {
	const char *machine, *capture; /* interned, so their addresses compare */
	int64_t ns;
	const char *run;
	size_t next_run; /* the index of the next start that is of another run */
};

struct Restarts {
	const char *default_capture; /* NULL if the agent has no source of it */
	size_t n_starts;
	struct start starts[]; /* in order */
};

static int compare_starts(const void *left, const void *right)
{
	const struct start *a = left, *b = right;

	if (a->machine != b->machine)
		return COMPARE((uintptr_t)a->machine, (uintptr_t)b->machine);
	return COMPARE((uintptr_t)a->capture, (uintptr_t)b->capture) ?: COMPARE(a->ns, b->ns);
}

Restarts *restarts_new(struct source_info *const *sources, size_t n_sources)
{
	Restarts *restarts = g_malloc0(sizeof(Restarts) + n_sources * sizeof(struct start));
	struct start *starts = restarts->starts;

	restarts->n_starts = n_sources;
	for (size_t i = 0; i < n_sources; i++) {
		const struct source_info *source = sources[i];

		starts[i] = (struct start){ source->machine, source->identity.capture,
					    source->span.first_start_ns, source->identity.run };
		if (g_str_equal(source->identity.capture, DEFAULT_CAPTURE))
			restarts->default_capture = source->identity.capture;
	}
	qsort(starts, n_sources, sizeof(*starts), compare_starts);
	for (size_t i = n_sources; i--;)
		starts[i].next_run = i + 1 < n_sources && starts[i + 1].run == starts[i].run
					     ? starts[i + 1].next_run
					     : i + 1;
	return restarts;
}

void restarts_free(Restarts *restarts)
{
	g_free(restarts);
}

/*
 * The first start of that machine and capture from its time on, but not of its run if it has one.
 */
static const struct start *first_from(const Restarts *restarts, struct start wanted)
{
	const struct start *starts = restarts->starts;
	size_t low = 0, high = restarts->n_starts;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_starts(&starts[middle], &wanted) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < restarts->n_starts && starts[low].run == wanted.run)
		low = starts[low].next_run;
	return low < restarts->n_starts && starts[low].machine == wanted.machine &&
			       starts[low].capture == wanted.capture
		       ? &starts[low]
		       : NULL;
}

void restarts_find(const Restarts *restarts, const struct source_info *last, struct run *run)
{
	/* One that began well before this ended runs beside it. */
	int64_t from_ns = MAX(last->span.first_start_ns + 1, run->last_end_ns - run->window_ns);
	const struct start *same = first_from(
		restarts, (struct start){ last->machine, last->identity.capture, from_ns });
	/* Every run has the default capture, so that shows a restart without this one. */
	const struct start *usual =
		first_from(restarts, (struct start){ last->machine, restarts->default_capture,
						     from_ns, last->identity.run });
	const struct start *next = usual && (!same || usual->ns < same->ns) ? usual : same;

	if (!next)
		return;
	run->restart_ns = next->ns;
	run->abandoned = next != same;
	/* Only its name changed. */
	run->ended |= next->run == last->identity.run;
}
