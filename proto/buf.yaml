version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # An RPC answers with the thing itself (a Run, an Agent), and several RPCs share one.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    - FILE
