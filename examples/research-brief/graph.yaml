graph_name: research_brief
input:
  question: What keeps a street cool in summer?
nodes:
  - id: understand
    intent: understand_question
    data_mapping: {question: input.question}

  # The three sources need no mapping: their skills take `keywords`, and their parent's output has it.
  - id: handbook
    intent: search_handbook
    depends_on: [understand]
  - id: notes
    intent: search_notes_for_all
    depends_on: [understand]
    fallback: {intent: search_notes_for_any}
  - id: measurements
    intent: search_measurements
    depends_on: [understand]

  - id: merge
    intent: merge_findings
    depends_on: [handbook, notes, measurements]
    data_mapping:
      found: [handbook.passages, notes.passages, measurements.passages]
      keywords: understand.keywords

  - id: shorten
    intent: pick_sentence
    depends_on: [merge]
    for_each: merge.findings
    data_mapping: {passage: item, keywords: understand.keywords}

  - id: sign_off
    approval: {to: lead}
    depends_on: [shorten]
    data_mapping: {question: input.question, points: "shorten.results[*].text"}

  - id: write
    intent: write_brief
    depends_on: [sign_off]
    data_mapping: {question: input.question, points: shorten.results}
