/* Any bytes as a watch's body, as the name of a pod's logs, and as --pod-label. */
#include "agent/kubernetes/events.h"
#include "agent/kubernetes/options.h"
#include "agent/kubernetes/pods.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
	struct events events = { (const char *[]){ "app", NULL } };
	g_autoptr(Pod) pod = pod_from_log_folder(text);
	g_autofree char *id = NULL, *container = pod_container_from_log_link(text, &id);

	g_assert(!pod || strlen(pod->fields[POD_NAME]) < POD_VALUE_SIZE);
	g_assert(!container == !id);
	kubernetes_check_pod_label(text, NULL);
	if (events_read(&events, (const char *)data, size / 2, NULL))
		events_read(&events, (const char *)data + size / 2, size - size / 2, NULL);
	events_clear(&events);
	return 0;
}
