mod bad_input;
mod clients;
mod forms;
mod reading;
