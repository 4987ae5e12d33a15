/* Removes what erased data leaves behind. */
#include "collector/store/clickhouse/deletion.h"

/* It does not look again for rows that are left, since rollups are built again meanwhile. */
static enum step_result delete_rollups(ClickHouse *self, const struct purge *purge, GError **error)
{
	g_autoptr(GString) condition = g_string_new("tier = 0");

	for (unsigned tier = 1; tier < TIERS; tier++)
		g_string_append_printf(
			condition,
			" OR (tier = %u AND bucket >= %" PRId64 " AND bucket < %" PRId64 ")", tier,
			align_down(purge->from_ns, tiers[tier].width_ns), purge->to_ns);
	return ch_delete_rows(self, "rollups_v2", condition->str, error);
}

enum step_result ch_purge(void *self, struct purge *purge, GError **error)
{
	enum step_result result = ch_wait_for_mutations(self, error);

	if (result == STEP_DONE && !purge->progress) {
		result = delete_rollups(self, purge, error);
		if (result != STEP_FAILED) {
			purge->progress = g_new0(bool, 1);
			purge->free_progress = g_free;
		}
	}
	if (result == STEP_FAILED)
		ch_push_back(error);
	return result;
}
