/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What can happen to the device that all nodes use. */
#ifndef RS_PROGRESS_LINK_H
#define RS_PROGRESS_LINK_H

#include <stdbool.h>

void link_set(bool up);
void link_remove_device(void);

/*
 * Calls @strike on an endpoint with work of every kind. All of it must end with
 * FI_EIO, and so must later calls.
 */
struct bed_node;
void link_expect_fatal(void (*strike)(struct bed_node *node));

#endif
