# The team tools, as a model sees them. Each `input_schema` is JSON Schema.
tools:
  - name: list_teammates
    description: Lists your teammates, with each one's role, status and skills.
    input_schema: {type: object, properties: {}, additionalProperties: false}
  - name: spawn_teammate
    description: Starts a new teammate in one of the team's roles, and returns once it has joined.
    input_schema:
      type: object
      properties:
        name: {type: string, description: "Its name, with no spaces."}
        role: {type: string, description: One of the roles in the team file.}
        prompt: {type: string, description: Its first message.}
      required: [name, role]
      additionalProperties: false
  - name: send_message
    description: Sends a message to one member. It waits in their inbox if they are away.
    input_schema:
      type: object
      properties:
        to: {type: string, description: The member's name.}
        content: {description: "Text, or any JSON value."}
      required: [to, content]
      additionalProperties: false
  - name: broadcast
    description: Sends a message to every teammate.
    input_schema:
      type: object
      properties:
        content: {description: "Text, or any JSON value."}
      required: [content]
      additionalProperties: false
  - name: read_inbox
    description: Gives your unread messages, oldest first. Your next use of it marks them as read. To wait for one, set wait_ms; do not poll.
    input_schema:
      type: object
      properties:
        wait_ms: {type: integer, minimum: 0, description: "How long to wait if there is none, in milliseconds: 25000 at most."}
        again: {type: boolean, description: "Set this if your last read_inbox failed or timed out, to get its messages again."}
      additionalProperties: false
  - name: submit_plan
    description: Asks for approval of a plan before you act on it. Then use wait_for_response, and start only if it is approved.
    input_schema:
      type: object
      properties:
        plan:
          description: The plan as text, or its parts.
          anyOf:
            - type: string
            - type: object
              properties:
                summary: {type: string}
                files: {type: array, items: {type: string}}
                risk: {type: string, description: "low, medium or high."}
                change_count: {type: integer}
        to: {type: string, description: "Who decides. Default: lead."}
        revises: {type: string, description: The req_id of the rejected plan that this one replaces.}
      required: [plan]
      additionalProperties: false
  - name: request_shutdown
    description: Asks a teammate to finish its work and leave. It may refuse. Use wait_for_response for its answer.
    input_schema:
      type: object
      properties:
        agent_id: {type: string, description: The teammate's name.}
        reason: {type: string}
      required: [agent_id]
      additionalProperties: false
  - name: respond_to_request
    description: Approves or rejects a request that waits for you. The first answer stands.
    input_schema:
      type: object
      properties:
        req_id: {type: string}
        decision: {type: string, enum: [approve, reject]}
        reason: {type: string}
        suggestion: {type: string, description: "With a rejection: what would be approved."}
        fields: {type: object, description: "With an approval: the fields that the request's answer_schema asks for. For a call, they replace those of its payload."}
      required: [req_id, decision]
      additionalProperties: false
  - name: wait_for_response
    description: Waits until a request has its answer, and gives the request. If its status is still pending, use this again.
    input_schema:
      type: object
      properties:
        req_id: {type: string}
        wait_ms: {type: integer, minimum: 0, description: "The longest wait, in milliseconds. Default: until it is answered, for an hour at most."}
      required: [req_id]
      additionalProperties: false
  - name: find_skills
    description: Lists the team's five skills that best fit a piece of work, each with its input schema. It calls nothing.
    input_schema:
      type: object
      properties:
        intent: {type: string, description: "What you want, in plain words."}
        payload: {type: object, description: "The input, if you know it."}
        to: {type: string, description: "The teammate, if it must be a certain one."}
      required: [intent]
      additionalProperties: false
  - name: delegate
    description: Has the teammate who fits best do a piece of work, and gives the result. If no skill clearly fits, the error lists candidates; use one by name only if it does what you want.
    input_schema:
      type: object
      properties:
        intent: {type: string, description: "A skill's name, or what you want in plain words."}
        payload: {type: object, description: The skill's input.}
        to: {type: string, description: "The teammate, if it must be a certain one."}
      required: [intent]
      additionalProperties: false
  - name: wait_for_result
    description: Waits for the result of work that a tool has said is still running. If it is still running after that, use this again.
    input_schema:
      type: object
      properties:
        call_id: {type: string}
        wait_ms: {type: integer, minimum: 0, description: "The longest wait, in milliseconds. Default: as long as may be."}
      required: [call_id]
      additionalProperties: false
  - name: cancel_call
    description: Stops work that a tool has said is still running.
    input_schema:
      type: object
      properties:
        call_id: {type: string}
      required: [call_id]
      additionalProperties: false
  - name: run_graph
    description: Starts a graph of calls, each of which runs once its parents have succeeded. Use get_run for the outputs.
    input_schema:
      type: object
      properties:
        graph_name: {type: string}
        input: {type: object, description: What mappings read as `input`.}
        nodes:
          type: array
          items:
            type: object
            properties:
              id: {type: string}
              intent: {type: string, description: "A skill's name, or what you want in plain words."}
              depends_on: {type: array, items: {type: string}}
              payload: {type: object}
              data_mapping: {type: object, description: 'Input from earlier nodes, as in {"text": "collect.items[0].title"}.'}
            required: [id]
      required: [nodes]
  - name: get_run
    description: Gives a run's state, and each node's output or error.
    input_schema:
      type: object
      properties:
        run_id: {type: string}
        wait_ms: {type: integer, minimum: 0, description: "How long to wait for the run to end, in milliseconds: 25000 at most."}
        page_token: {type: string}
      required: [run_id]
      additionalProperties: false
  - name: add_tasks
    description: Puts tasks on the team's board, for teammates to claim. It adds all of them, or none.
    input_schema:
      type: object
      properties:
        tasks:
          type: array
          items:
            type: object
            properties:
              id: {type: string, description: A short name that no other task on the board has.}
              title: {type: string, description: "What is to be done, in one line."}
              description: {type: string, description: All else that its holder needs to know.}
              role: {type: string, description: "The role of the teammates that it is for. Default: any."}
              depends_on: {type: array, items: {type: string}, description: The ids of the tasks that must be done first.}
            required: [id]
            additionalProperties: false
        board: {type: string, description: "The board's name. Default: main."}
      required: [tasks]
      additionalProperties: false
  - name: list_tasks
    description: Lists the board's tasks, each with its state, its holder, and the tasks that block it. A READY one can be claimed.
    input_schema:
      type: object
      properties:
        board: {type: string, description: "The board's name. Default: main."}
        page_token: {type: string}
      additionalProperties: false
  - name: claim_task
    description: Makes a task yours, and gives it with the results of the tasks before it. `task` is null if none is ready. Use finish_task when you are done.
    input_schema:
      type: object
      properties:
        id: {type: string, description: "Default: the first ready task that is for your role, or for any."}
        wait_ms: {type: integer, minimum: 0, description: "How long to wait if none is ready, in milliseconds: 25000 at most."}
        board: {type: string, description: "The board's name. Default: main."}
      additionalProperties: false
  - name: finish_task
    description: Ends your work on a task that you have claimed. With `released`, somebody else can claim it.
    input_schema:
      type: object
      properties:
        id: {type: string}
        outcome: {type: string, enum: [done, failed, released], description: "Default: done."}
        result: {description: "What the tasks after it need to know, or why it is not done: text, or any JSON value."}
        board: {type: string, description: "The board's name. Default: main."}
      required: [id]
      additionalProperties: false
