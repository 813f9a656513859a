agent_id: librarian
role: researcher
skills:
  - name: search_handbook
    description: Finds the sections of the handbook that have any of the keywords.
    input_schema: &keywords
      keywords: {type: array, items: {type: string}, required: true}
    output_schema: &passages
      passages: {type: array, required: true}
    delivery: idempotent
    command: [python3, skills.py, search_handbook]
  - name: search_notes_for_all
    description: Finds the field notes that have every keyword, and fails if there are none.
    input_schema: *keywords
    output_schema: *passages
    delivery: idempotent
    command: [python3, skills.py, search_notes_for_all]
  - name: search_notes_for_any
    description: Finds the field notes that have any of the keywords.
    input_schema: *keywords
    output_schema: *passages
    delivery: idempotent
    command: [python3, skills.py, search_notes_for_any]
  - name: search_measurements
    description: Gives the mean change in each measured quantity that has any of the keywords.
    input_schema: *keywords
    output_schema: *passages
    delivery: idempotent
    command: [python3, skills.py, search_measurements]
