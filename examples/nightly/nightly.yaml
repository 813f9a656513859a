graph_name: nightly
description: Writes the report of the day's sales, and publishes it if the lead agrees.
schedule: {cron: "0 2 * * *", timezone: Europe/Oslo}
input:
  shops: [harbour, market, station, airport]
on_failure: {intent: raise_alert}
output:
  report: write.text
  published: sign_off.approved
nodes:
  # This skill is the other saved graph.
  - id: sales
    intent: total_sales
    data_mapping: {shops: input.shops}

  - id: write
    intent: write_report
    depends_on: [sales]

  # The request expires after 20 hours, so an unanswered one does not make the schedule skip the next night.
  - id: sign_off
    approval: {to: lead, on_reject: continue, expires_in_ms: 72000000}
    depends_on: [write]
    data_mapping: {report: write.text}

  - id: publish
    intent: file_report
    depends_on: [sign_off]
    when: sign_off.approved
    payload: {name: report.md}
    data_mapping: {text: write.text}

  - id: shelve
    intent: file_report
    depends_on: [sign_off]
    when: "!sign_off.approved"
    payload: {name: draft.md}
    data_mapping: {text: write.text, note: sign_off.reason}
