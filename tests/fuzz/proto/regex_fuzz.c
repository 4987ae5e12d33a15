#include <string.h>

#include "tally/base/regex.h"
#include "tests/support/fuzz.h"

/* The first line is the pattern, and the rest is the text. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *input = g_strndup((const char *)data, size);
	char *text = input;
	const char *pattern = strsep(&text, "\n") ?: "";
	g_autoptr(GError) error = NULL;
	g_autoptr(TallyRegex) regex = tally_regex_new(pattern, &error);

	g_assert(!regex != !error);
	if (regex)
		tally_regex_matches(regex, text ?: "");
	return 0;
}
