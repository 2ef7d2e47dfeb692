/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-nvme discover and identify, with nvme-cli's names for the fields. */
#include <stdlib.h>
#include <string.h>

#include <libnvme.h>

#include "common/print.h"
#include "nvmf/commands.h"

#define ADD_FIELD(object, record, field) \
	add_field(object, #field, (record)->field, sizeof((record)->field))

/* A field may be padded, and need not be terminated. */
static void field_text(char *text, const char *field, size_t size)
{
	size_t len = strnlen(field, size);

	while (len && field[len - 1] == ' ')
		len--;
	memcpy(text, field, len);
	text[len] = '\0';
}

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

static int check(int err)
{
	return err ? fail("%s", rdmastor_error()) : 0;
}

int nvme_list_subsystems(const struct nvme_job *job)
{
	struct nvmf_disc_log_entry *entries;
	size_t count;
	int err = check(rdmastor_nvme_discover(&job->params, &entries, &count));

	if (!err) {
		json_object *list = json_object_new_array(), *whole = list;

		for (size_t i = 0; i < count; i++)
			json_object_array_add(list,
					      describe_entry(&entries[i]));
		if (job->wraps_records) {
			whole = json_object_new_object();
			json_object_object_add(whole, "records", list);
		}
		print_records(job, whole, list);
	}
	free(entries);
	return err;
}

int nvme_choose_subsystem(struct nvme_params *params)
{
	const char *host = params->paths->host;
	char found[sizeof(params->nqn)], *nqn = params->nqn;
	struct nvmf_disc_log_entry *entries;
	size_t count;
	int err = check(rdmastor_nvme_discover(params, &entries, &count));

	*nqn = '\0';
	for (size_t i = 0; !err && i < count; i++) {
		if (entries[i].subtype != NVME_NQN_NVME ||
		    entries[i].trtype != NVMF_TRTYPE_RDMA)
			continue;
		field_text(found, entries[i].subnqn, sizeof(entries->subnqn));
		if (*nqn && strcmp(nqn, found) != 0)
			err = fail(
				"%s has several subsystems, such as %s and %s: choose one with -n",
				host, nqn, found);
		memcpy(nqn, found, sizeof(found));
	}
	free(entries);
	return err || *nqn ? err :
			     fail("%s offers this host no subsystem", host);
}

static json_object *describe_namespace(struct namespace_facts *facts)
{
	json_object *object = json_object_new_object();
	char uuid[NVME_UUID_LEN_STRING];

	json_add_number(object, "nsid", facts->nsid);
	json_add_number(object, "size", facts->size);
	json_add_number(object, "block_size", facts->block_size);
	json_object_object_add(object, "read_only",
			       json_object_new_boolean(facts->is_read_only));
	nvme_uuid_to_string(facts->names.uuid, uuid);
	json_add_text(object, "uuid", uuid);
	return object;
}

static json_object *describe_controller(const struct controller_facts *facts,
					struct nvme_host_name host)
{
	const struct nvme_id_ctrl *identity = &facts->identity;
	json_object *object = json_object_new_object();
	char uuid[NVME_UUID_LEN_STRING];

	ADD_FIELD(object, identity, subnqn);
	ADD_FIELD(object, identity, mn);
	ADD_FIELD(object, identity, sn);
	ADD_FIELD(object, identity, fr);
	json_add_number(object, "cntlid", facts->id);
	json_add_number(object, "max_transfer", facts->max_transfer);
	json_add_number(object, "queue_size",
			NVME_CAP_MQES(facts->capabilities) + 1);
	json_add_text(object, "hostnqn", host.nqn);
	nvme_uuid_to_string(host.id, uuid);
	json_add_text(object, "hostid", uuid);
	return object;
}

int nvme_describe(const struct nvme_job *job)
{
	struct controller_facts controller;
	struct namespace_facts *namespaces;
	size_t count;
	int err = check(rdmastor_nvme_describe(&job->params, &controller,
					       &namespaces, &count));

	if (!err) {
		json_object *whole = describe_controller(&controller,
							 job->params.host);
		json_object *list = json_object_new_array();

		for (size_t i = 0; i < count; i++)
			json_object_array_add(
				list, describe_namespace(&namespaces[i]));
		json_object_object_add(whole, "namespaces", list);
		print_records(job, whole, list);
	}
	free(namespaces);
	return err;
}
