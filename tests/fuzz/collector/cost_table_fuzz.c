/* Any bytes as a rollup's table of costs. Some services are skipped, and the others read. */
#include <stdlib.h>

#include "collector/store/rollup/cost_table.h"
#include "tests/support/fuzz.h"

static bool take_service(void *context, const char *name, double samples, double weight)
{
	return strlen(name) % 2 == 0;
}

static void take_row(void *profile, const struct cost_row *row)
{
	if (row->self > row->total)
		abort();
	tally_profile_name(profile, row->name.text, row->name.kind);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(TallyProfile) profile = tally_profile_new();

	cost_table_read(cursor_over(data, size),
			&(struct cost_table_reader){ take_service, take_row, profile }, NULL);
	return 0;
}
