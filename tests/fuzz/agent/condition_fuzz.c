/* Any text as a trigger. */
#include "agent/control/condition.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	g_autoptr(GError) error = NULL;
	struct condition condition;

	if (!condition_parse(text, &condition, &error)) {
		g_assert(error);
		return 0;
	}
	g_free(condition_describe(&condition, 1));
	g_assert(!condition_holds(&condition, condition.threshold));
	return 0;
}
