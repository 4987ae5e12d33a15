/* Logging is GLib's: g_message(), g_warning() and g_debug(). */
#pragma once

/* Names the program, and sends each log line to standard error as "program: printable text". */
void tally_log_init(const char *program);
