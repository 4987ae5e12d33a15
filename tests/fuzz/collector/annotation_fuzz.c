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
	if (!annotation)
		return 0;

	/* What was accepted is parsed again each time that it is listed. */
	g_autoptr(TallySelector) match = tally_selector_parse(annotation->match, NULL);

	g_assert(match && *annotation->text && annotation->unix_ns >= 0);
	return 0;
}
