/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The settings of verbs and ofi_rxm, which old job scripts still set. One that
 * has a counterpart here replaces its default. A bad value is only ignored.
 */
#ifndef RS_BASE_MIGRATE_H
#define RS_BASE_MIGRATE_H

#include "base/options.h"

/* The caller clamps the results to each setting's range. */
void rs_migrate_settings(struct rs_options *options);
struct rs_selection rs_migrate_selection(void);
/* FI_UNIVERSE_SIZE, or zero. As in ofi_rxm, it is an estimate, not a limit. */
unsigned int rs_migrate_peers(void);

/* Logs those that have no effect: once, and in a job only at rank 0. */
void rs_migrate_name_ignored(void);

#endif
