/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-nvme discover and identify, with nvme-cli's names for the fields. */
#include <stdlib.h>
#include <string.h>

#include <libnvme.h>

#include "common/print.h"
#include "nvmf/commands.h"
#include "nvmf/discovery.h"

#define ADD_FIELD(object, record, field) \
	add_field(object, #field, (record)->field, sizeof((record)->field))

static void add_field(json_object *object, const char *name, const char *field,
		      size_t size)
{
	char text[NVME_NQN_LENGTH + 1];

	field_text(text, field, MIN(size, NVME_NQN_LENGTH));
	json_add_text(object, name, text);
}

static void print_members(json_object *object)
{
	json_object_object_foreach(object, name, value)
	{
		if (json_object_is_type(value, json_type_array))
			continue;
		printf("%-14s", name);
		print_text(stdout, value ? json_object_get_string(value) : "");
		putchar('\n');
	}
}

/* As text, each record is a paragraph of names and values. Frees @whole. */
static void print_records(const struct nvme_job *job, json_object *whole,
			  json_object *records)
{
	if (job->json) {
		json_print(job->json, whole);
		return;
	}
	if (whole != records)
		print_members(whole);
	for (size_t i = 0; i < json_object_array_length(records); i++) {
		if (i || whole != records)
			putchar('\n');
		print_members(json_object_array_get_idx(records, i));
	}
	json_object_put(whole);
}

static json_object *describe_entry(const struct nvmf_disc_log_entry *entry)
{
	json_object *object = json_object_new_object();

	ADD_FIELD(object, entry, subnqn);
	json_add_text(object, "subtype", nvmf_subtype_str(entry->subtype));
	json_add_text(object, "trtype", nvmf_trtype_str(entry->trtype));
	json_add_text(object, "adrfam", nvmf_adrfam_str(entry->adrfam));
	ADD_FIELD(object, entry, traddr);
	ADD_FIELD(object, entry, trsvcid);
	json_add_number(object, "portid", le16toh(entry->portid));
	return object;
}

int nvme_list_subsystems(const struct nvme_job *job)
{
	struct discovery log;
	int err = discover(job->controller, &log);

	if (!err) {
		json_object *list = json_object_new_array();

		for (size_t i = 0; i < log.count; i++)
			json_object_array_add(list,
					      describe_entry(&log.entries[i]));
		print_records(job, list, list);
	}
	free(log.entries);
	return err;
}

static int add_namespace(json_object *list, struct controller *controller,
			 uint32_t nsid)
{
	char uuid[NVME_UUID_LEN_STRING];
	struct namespace_facts facts;
	json_object *object;

	if (namespace_describe(controller, nsid, &facts))
		return -1;
	object = json_object_new_object();
	json_add_number(object, "nsid", nsid);
	json_add_number(object, "size", facts.size);
	json_add_number(object, "block_size", facts.block_size);
	json_object_object_add(object, "read_only",
			       json_object_new_boolean(facts.is_read_only));
	nvme_uuid_to_string(facts.names.uuid, uuid);
	json_add_text(object, "uuid", uuid);
	json_object_array_add(list, object);
	return 0;
}

/* Each list has those above the number given, in rising order. */
static int add_active_namespaces(json_object *list,
				 struct controller *controller)
{
	struct nvme_ns_list page;
	uint32_t last = 0;

	for (;;) {
		if (nvme_check(controller_identify(
				       controller,
				       NVME_IDENTIFY_CNS_NS_ACTIVE_LIST, last,
				       &page),
			       "list the namespaces"))
			return -1;
		for (size_t i = 0; i < ARRAY_SIZE(page.ns); i++) {
			if (!page.ns[i])
				return 0;
			if (le32toh(page.ns[i]) <= last)
				return fail(
					"%s sent a malformed namespace list",
					controller->params.fabric->name);
			last = le32toh(page.ns[i]);
			if (add_namespace(list, controller, last))
				return -1;
		}
	}
}

static json_object *describe_controller(const struct controller *controller)
{
	const struct nvme_id_ctrl *identity = &controller->identity;
	json_object *object = json_object_new_object();
	struct host host = *controller->params.host;
	char uuid[NVME_UUID_LEN_STRING];

	ADD_FIELD(object, identity, subnqn);
	ADD_FIELD(object, identity, mn);
	ADD_FIELD(object, identity, sn);
	ADD_FIELD(object, identity, fr);
	json_add_number(object, "cntlid", controller->id);
	json_add_number(object, "max_transfer", controller->max_transfer);
	json_add_number(object, "queue_size",
			NVME_CAP_MQES(controller->capabilities) + 1);
	json_add_text(object, "hostnqn", host.nqn);
	nvme_uuid_to_string(host.id, uuid);
	json_add_text(object, "hostid", uuid);
	return object;
}

int nvme_describe(const struct nvme_job *job)
{
	json_object *list = json_object_new_array(), *whole;
	struct controller_params params = job->controller;
	struct controller controller;
	int err;

	/* No thread would send one. */
	params.keep_alive = 0;
	err = controller_open(&controller, &params);
	if (!err)
		err = job->nsid ? add_namespace(list, &controller, job->nsid) :
				  add_active_namespaces(list, &controller);
	controller_close(&controller);
	if (err) {
		json_object_put(list);
		return -1;
	}
	whole = describe_controller(&controller);
	json_object_object_add(whole, "namespaces", list);
	print_records(job, whole, list);
	return 0;
}
