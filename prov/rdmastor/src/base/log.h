/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Logging goes through libfabric, so the FI_LOG_* variables apply. */
#ifndef RS_BASE_LOG_H
#define RS_BASE_LOG_H

#include <errno.h>
#include <stdbool.h>

#include <rdma/fabric.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

/* Our identity towards libfabric. fi_prov_ini() adds the entry points. */
extern struct fi_provider rs_provider;

/*
 * Notes a call of fi_getinfo(). Returns true for the first, and for the first
 * that is not quiet.
 */
bool rs_log_note_caller(bool is_quiet);
/* False while all callers have been quiet, unless warnings are asked for. */
bool rs_log_has_alerts(void);

/*
 * For faults that only the user can fix: give the cause and the remedy. It
 * prints at any log level, because libfabric is silent by default and the
 * application sees only an error number.
 */
#define rs_alert(...)                                                  \
	do {                                                           \
		if (rs_log_has_alerts())                               \
			fi_log(&rs_provider, FI_LOG_WARN, FI_LOG_CORE, \
			       __func__, __LINE__, __VA_ARGS__);       \
	} while (0)

#define rs_warn(...) FI_WARN(&rs_provider, FI_LOG_CORE, __VA_ARGS__)
#define rs_info(...) FI_INFO(&rs_provider, FI_LOG_CORE, __VA_ARGS__)

#endif
