//! Sentences by which a model is measured, so that a threshold means the same for every model.

/// Descriptions, each with a request that it fits. No other pairing is a fit. They are model-written.
pub const PROBES: [(&str, &str); 16] = [
    ("Translate a text into another language.", "How do you say good morning in Italian?"),
    ("Send an email to a recipient.", "Write to Anna that the meeting has moved."),
    ("Find a recipe for a dish.", "What can I cook with eggs and spinach?"),
    ("Track the delivery of a parcel.", "Where is my package right now?"),
    ("Resize and crop an image.", "Make this photo smaller."),
    ("Book an appointment with a doctor.", "I need to see a dentist on Monday."),
    ("Back up a database.", "Save a copy of the customer tables tonight."),
    ("Create an invoice for a customer.", "Bill the client for ten hours of work."),
    ("Identify a plant from its leaves.", "What kind of tree is this?"),
    ("Look up train timetables.", "When does the next train to the coast leave?"),
    ("Reset a user's password.", "I cannot log in to my account."),
    ("Review source code for bugs.", "Is anything wrong with this function?"),
    ("Plan a workout routine.", "Give me exercises for stronger legs."),
    ("Transcribe speech from a recording.", "Turn this voice message into text."),
    ("Estimate the value of a house.", "How much would my flat sell for?"),
    ("Explain the rules of a board game.", "How does the knight move in chess?"),
];
