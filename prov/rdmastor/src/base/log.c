/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/log.h"

#include <stdatomic.h>

#include "config.h"

#define QUIET_CALLER 1U
#define OTHER_CALLER 2U

struct fi_provider rs_provider = {
	.name = "rdmastor",
	.version = FI_VERSION(RS_VERSION_MAJOR, RS_VERSION_MINOR),
};

/* The kinds that the process has had. */
static atomic_uint callers;

bool rs_log_note_caller(bool is_quiet)
{
	const unsigned int kind = is_quiet ? QUIET_CALLER : OTHER_CALLER;

	return !(atomic_fetch_or(&callers, kind) & (kind | OTHER_CALLER));
}

bool rs_log_has_alerts(void)
{
	return atomic_load(&callers) != QUIET_CALLER ||
	       fi_log_enabled(&rs_provider, FI_LOG_WARN, FI_LOG_CORE);
}
