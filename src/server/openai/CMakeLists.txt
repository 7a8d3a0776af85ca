target_sources(ommat_server PRIVATE api.cpp chat_body.cpp chat_writer.cpp event_log.cpp field.cpp response_body.cpp
                                    response_writer.cpp run.cpp shared_fields.cpp store.cpp)
