#include "collector/query/unnamed_files.h"

#include "collector/query/unnamed.h"

/* Past this, reading stacks only to name files would make a cheap answer a slow one. */
#define MOST_SAMPLES_READ 250000

bool unnamed_files_read(Answer *answer, GError **error)
{
	if (!answer->event || measure_is_level(answer->measure))
		return true;

	struct tally_facts facts = source_list_total(answer->sources, answer->event);

	if (!facts.sum[SUM_UNNAMED_WEIGHT] || facts.sum[SUM_KEPT] > MOST_SAMPLES_READ)
		return true;

	g_autoptr(TallyProfile) names = tally_profile_new();
	g_autoptr(Symbolizer) symbolizer = symbolizer_new(names);
	g_auto(StackSet) stacks = stack_set_new(answer->selection, answer->measure);

	if (!stack_set_read_functions(&stacks, error) ||
	    !symbolizer_fetch_symbols(symbolizer, answer->selection, stacks.tree, error))
		return false;
	unnamed_tell_audit(answer->auditing, &stacks, symbolizer);
	return true;
}
