#include "proto/profile/pprof_pruner.h"

#include "tally/base/regex.h"

/* Characters times the size of the patterns: some seconds' work. */
#define MAX_STEPS (2 * GIB)

enum verdict { NOT_JUDGED, STAYS, GOES };

struct PprofPruner {
	TallyRegex *drop, *keep;
	GHashTable *verdicts;
	uint64_t steps;
};

PprofPruner *pprof_pruner_new(const char *drop, const char *keep, GError **error)
{
	g_autoptr(TallyRegex) dropped = tally_regex_new(drop, error);
	TallyRegex *kept = dropped ? tally_regex_new(keep, error) : NULL;

	if (!kept) {
		g_prefix_error(error, "the profile's drop_frames or keep_frames: ");
		return NULL;
	}
	return g_memdup2(
		&(PprofPruner){ g_steal_pointer(&dropped), kept, g_hash_table_new(NULL, NULL) },
		sizeof(PprofPruner));
}

void pprof_pruner_free(PprofPruner *pruner)
{
	if (!pruner)
		return;
	tally_regex_free(pruner->drop);
	tally_regex_free(pruner->keep);
	g_hash_table_unref(pruner->verdicts);
	g_free(pruner);
}

/* As in pprof, the patterns are for a name without its list of parameters. */
static char *without_parameters(const char *name)
{
	const char *end = name += *name == '.';

	while ((end = strchr(end, '(')) &&
	       (g_str_has_prefix(end, "(anonymous namespace)") ||
		(end - name >= 8 && g_str_has_prefix(end - 8, "operator()"))))
		end++;
	return end ? g_strndup(name, end - name) : g_strdup(name);
}

static bool goes(PprofPruner *pruner, const struct imported_frame *frame)
{
	int verdict = GPOINTER_TO_INT(g_hash_table_lookup(pruner->verdicts, frame->name.text));

	if (verdict == NOT_JUDGED && pruner->steps <= MAX_STEPS) {
		g_autofree char *name = without_parameters(frame->name.text);

		pruner->steps += strlen(name) *
				 (tally_regex_size(pruner->drop) + tally_regex_size(pruner->keep));
		verdict = tally_regex_matches(pruner->drop, name) &&
					  !tally_regex_matches(pruner->keep, name)
				  ? GOES
				  : STAYS;
		g_hash_table_insert(pruner->verdicts, (char *)frame->name.text,
				    GINT_TO_POINTER(verdict));
	}
	return verdict == GOES && !frame->build_id;
}

/* Such functions stay at the root, or nothing would be left of the stack. */
bool pprof_prune(PprofPruner *pruner, struct imported_stack *stack, GError **error)
{
	size_t outer = stack->depth;

	while (outer && goes(pruner, &stack->frames[outer - 1]))
		outer--;
	while (outer && !goes(pruner, &stack->frames[outer - 1]))
		outer--;
	stack->depth -= outer;
	memmove(stack->frames, stack->frames + outer, stack->depth * sizeof(*stack->frames));
	return pruner->steps <= MAX_STEPS ||
	       tally_fail(error, TALLY_ERROR_TOO_LARGE,
			  "the profile's drop_frames takes too long to apply");
}
