/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#ifndef RS_FAULTS_SCENARIO_H
#define RS_FAULTS_SCENARIO_H

/* Takes two nodes through all that the provider does. A body for bed_run(). */
void scenario_run(void);

/* The same for two connected endpoints, and for two raw ones. */
void scenario_connected(void);
void scenario_raw(void);

#endif
