/* The body of POST /v1/annotations. */
#include "collector/annotations/annotations.h"
#include "tests/support/fuzz.h"

#define NOW_NS (1800000000 * NS_PER_S)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(json_t) body = json_loadb((const char *)data, size, 0, NULL);
	g_autoptr(GError) error = NULL;

	if (!json_is_object(body))
		return 0;

	g_autoptr(Annotation) annotation = annotation_parse(body, NOW_NS, &error);

	g_assert(!annotation != !error);
	if (!annotation || !*annotation->match)
		return 0;

	/* An export's selector is joined to a query's, and the result must be one too. */
	g_autofree char *joined = tally_selector_join(annotation->match, "{a=\"b\"}");
	g_autoptr(TallySelector) both = tally_selector_parse(joined, &error);

	g_assert(*annotation->text && annotation->unix_ns >= 0);
	g_assert(both ? !tally_selector_accepts(both, "a", "c")
		      : strlen(joined) > (size_t)2 * TALLY_MAX_SELECTOR_TERMS);
	return 0;
}
