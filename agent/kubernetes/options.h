/* The agent's settings about Kubernetes. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Where a text is NULL, the value that Kubernetes gives every pod is used. */
struct kubernetes_options {
	bool is_on;
	char *url, *token_file, *ca_file, *node;
	GStrv pod_labels; /* each is KEY or NAME=KEY */
};

/* The key of a pod's label, within one of `pod_labels`. */
const char *pod_label_key(const char *text);
/* The name that samples have for it: "app.kubernetes.io/name" gives "app_kubernetes_io_name". */
char *pod_label_name(const char *text);

bool kubernetes_check_url(const char *url, GError **error);
bool kubernetes_check_node(const char *node, GError **error);
bool kubernetes_check_pod_label(const char *text, GError **error);
