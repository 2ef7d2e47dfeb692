/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Prints the results. */
#ifndef FT_STORAGE_REPORT_H
#define FT_STORAGE_REPORT_H

#include "storage/trial.h"

const char *report_mode_name(enum server_mode mode);

void report_heading(void);
void report_trial(const struct trial *trial, const struct outcome *outcome);

/* Comes straight after trial_run_single(). */
void report_single(const struct rig *rig, enum server_mode mode);

#endif
