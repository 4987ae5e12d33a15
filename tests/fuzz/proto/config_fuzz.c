#include <string.h>

#include "proto/base/config.h"
#include "tests/support/fuzz.h"

static bool check_key(void *context, const char *section, const char *key, const char *value,
		      GError **error)
{
	g_assert(!strpbrk(section, "\r\n") && !strpbrk(key, "\r\n_") && !strpbrk(value, "\r\n"));
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GBytes) input = g_bytes_new(data, size);
	g_autoptr(GError) error = NULL;

	g_assert(config_parse("f", input, check_key, NULL, &error) == !error);
	return 0;
}
